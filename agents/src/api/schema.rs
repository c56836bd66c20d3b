//! A record's form as a JSON Schema, for servers that can hold a model to one.

use commonweal_sim::{Form, Value};
use serde_json::json;

/// The `response_format` of a call that asks for `form`. Other forms than records are answered in prose.
pub fn response_format(form: &Form) -> Option<Value> {
    let format = || json!({ "name": "answer", "strict": true, "schema": schema(form) });
    matches!(form, Form::Record(_)).then(|| json!({ "type": "json_schema", "json_schema": format() }))
}

/// A range is left out, so that a number beyond it is asked again and not cut short to fit.
fn schema(form: &Form) -> Value {
    match form {
        Form::Number(number) if number.or_none => json!({ "type": ["number", "null"] }),
        Form::Number(_) => json!({ "type": "number" }),
        Form::Choice(options) => json!({ "type": "string", "enum": options }),
        Form::Text { .. } => json!({ "type": "string" }),
        Form::Record(fields) => json!({
            "type": "object",
            "properties": fields.iter().map(|field| (&*field.name, schema(&field.form))).collect::<Value>(),
            "required": fields.iter().map(|field| &*field.name).collect::<Value>(),
            "additionalProperties": false,
        }),
    }
}
