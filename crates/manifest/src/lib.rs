//! Turns Bailiwick's authored formats into typed values, diagnostics and JSON Schema.
