"""CMFH, UCMFH, SCMFH and KCMFH. Start with reference.py, which follows the paper line by line."""
