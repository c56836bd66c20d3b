//! Reads a model's reply as the answer that it meant, or says why there is none.

use commonweal_sim::{Form, Value};

/// The value that `reply` gives, in range or not, or the reason to ask again.
pub fn read(_reply: &str, _question_name: &str, _form: &Form) -> Result<Value, String> {
    Err("the reader is not written yet".into())
}
