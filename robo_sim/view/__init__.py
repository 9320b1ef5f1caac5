"""The page: one canvas for a replay, a notebook and a running simulator. It needs no ROS."""
