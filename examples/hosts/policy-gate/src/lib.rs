//! A tool that uses the policy engine alone.
