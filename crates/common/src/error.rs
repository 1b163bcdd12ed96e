/// Something that the user can put right, as opposed to a fault in flakelab.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct UserError {
    pub cause: String,
    pub next_step: String,
}

impl UserError {
    pub fn new(cause: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self { cause: cause.into(), next_step: next_step.into() }
    }
}
