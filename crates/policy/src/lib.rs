//! Decides whether an agent may read, write, connect, run or call: allow, escalate or deny.
