//! Error messages that name parameters. Each front end writes those in its own syntax, such as flags.

use std::fmt;

/// A part of a [`Message`] that refers to the caller's interface.
#[derive(Clone, Debug, PartialEq)]
pub enum Mention {
    /// A parameter.
    Parameter(&'static str),
    /// A parameter with a value.
    Argument(&'static str, String),
    /// A parameter with a list of values.
    ListArgument(&'static str, Vec<String>),
    /// An operation, such as `impute`.
    Operation(&'static str),
}

impl Mention {
    /// The parameter `name` with `value`.
    pub fn argument(name: &'static str, value: impl ToString) -> Self {
        Self::Argument(name, value.to_string())
    }
}

/// As a keyword argument.
impl fmt::Display for Mention {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let quote = |text: &String| serde_json::Value::from(text.as_str()).to_string();
        match self {
            Self::Parameter(name) | Self::Operation(name) => write!(f, "`{name}`"),
            Self::Argument(name, value) => write!(f, "{name}={}", quote(value)),
            Self::ListArgument(name, values) => match &values[..] {
                [value] => write!(f, "{name}={}", quote(value)),
                _ => write!(f, "{name}=[{}]", values.iter().map(quote).collect::<Vec<_>>().join(", ")),
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Mention(Mention),
}

/// Text with [`Mention`]s in it. [`message!`](crate::message!) builds one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message(Vec<Part>);

impl Message {
    /// This message, followed by `other`.
    pub fn append(mut self, other: impl Into<Self>) -> Self {
        self.0.extend(other.into().0);
        self
    }

    /// The text, with each mention as `format_mention` writes it.
    pub fn render(&self, format_mention: impl Fn(&Mention) -> String) -> String {
        let render_part = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Mention(mention) => format_mention(mention),
        };
        self.0.iter().map(render_part).collect()
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Mention> for Message {
    fn from(mention: Mention) -> Self {
        Self(vec![Part::Mention(mention)])
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(Mention::to_string))
    }
}

impl std::error::Error for Message {}

/// Joins strings, [`Mention`]s and other messages into a [`Message`].
#[macro_export]
macro_rules! message {
    ($($part:expr),+ $(,)?) => {
        $crate::Message::default()$(.append($part))+
    };
}
