"""What the pages remember: settings in the URL, visitors' files, jobs, and cached data and runs."""
