"""Generated flows that are broken at random points and resumed, and must end as an unbroken run does."""
