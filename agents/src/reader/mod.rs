//! Reading a reply into an answer.
