//! Starts a process that the kernel holds to a policy.
