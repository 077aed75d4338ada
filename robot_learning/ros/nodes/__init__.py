"""One module for each node of `ros.table`."""
