"""A scripted operator, for rehearsing takeovers and demonstrations in simulation. No learner sees its wishes."""
