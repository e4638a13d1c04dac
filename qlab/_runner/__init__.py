"""Planning and execution of notebooks, and their run directories, HTML reports and index."""
