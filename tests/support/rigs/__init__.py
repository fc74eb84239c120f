"""Real servers, browsers and terminals that tests start and drive."""
