//! Decides which calls to inline.
use serde::{Deserialize, Serialize};
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InlineDecision {
    pub refusal: Option<()>,
}
