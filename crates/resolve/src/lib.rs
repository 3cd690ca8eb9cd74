//! Resolves an agent's resources on a ladder of scopes.
