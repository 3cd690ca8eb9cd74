//! Calls tools in a supervised subprocess, behind the policy gate.
