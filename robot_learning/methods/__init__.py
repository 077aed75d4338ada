"""Published methods, each a `learning.method` on the same episodes, guard and run folder."""
