use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// State that differs after some tests ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// How its language would name it, or `file` and a path.
    pub name: String,
    #[serde(default)]
    pub kind: StateKind,
    /// The last part of its name: the variable, attribute or key, or the path.
    #[serde(default)]
    pub target: String,
    /// The line that made the change, as `file:line`: the test's or fixture's own, if that calls other code to do it.
    #[serde(default)]
    pub location: Option<String>,
    /// The text of that line.
    #[serde(default)]
    pub code: Option<String>,
    pub before: String,
    pub after: String,
    /// Putting this back turned the test's outcome around.
    #[serde(default)]
    pub proven: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StateKind {
    /// Anything else in memory.
    #[default]
    Value,
    /// What a function has memoised.
    Cache,
    /// A framework's cache of keys and values.
    SharedCache,
    Variable,
    /// A framework's setting.
    Setting,
    /// The active language or time zone.
    Activation,
    /// A context variable, or a thread-local.
    Context,
    Generator,
    Thread,
    OpenFile,
    WorkingDirectory,
    File,
}
