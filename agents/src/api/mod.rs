//! Brains behind an OpenAI-compatible server.
