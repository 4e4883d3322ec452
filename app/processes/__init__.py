"""Starting, watching and stopping the program's processes."""
