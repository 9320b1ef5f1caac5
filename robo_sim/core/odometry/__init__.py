"""From encoder readings to a believed pose. Start with pose_update.py."""
