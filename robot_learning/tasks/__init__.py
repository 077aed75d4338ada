"""What each kind of robot is asked to do."""
