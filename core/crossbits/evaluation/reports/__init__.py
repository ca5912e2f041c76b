"""Results as tables, with the test of whether a lead is more than noise."""
