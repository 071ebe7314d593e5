//! A harness, as OSS-Fuzz's and ClusterFuzz's scripts call it.
