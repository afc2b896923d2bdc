"""Many runs from one config: planning them, running them side by side, and keeping their folder."""
