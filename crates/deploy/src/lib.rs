//! Publishes revisions of a workspace to a folder or to PostgreSQL.
