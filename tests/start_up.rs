//! Targets with a slow, large or exclusive start-up.
