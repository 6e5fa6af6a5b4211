//! The kinds of failure, with messages that name parameters.

use nsf_base::file::WriteError;
use nsf_data::{Message, message};

/// What went wrong, with the remedy where there is one. `Error::from` gives it for any error of this crate.
///
/// ```
/// use nsf_forecast::{Choice, Error, Observations};
///
/// let error = Observations::read("absent.csv", &Choice::default()).unwrap_err();
/// assert!(matches!(Error::from(error), Error::Io { .. }));
/// ```
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", self.to_message())]
pub enum Error {
    /// A request that no data could satisfy.
    Usage(Message),
    /// A fault in a table or in a model's file.
    Data(Message),
    /// A file cannot be read or written.
    Io {
        /// The file and the cause.
        message: Message,
        /// The operating system's error code, if it is known.
        code: Option<i32>,
    },
    /// The work was stopped through its [`Monitor`](crate::Monitor).
    Cancelled,
}

impl Error {
    /// An [`Error::Usage`].
    pub fn usage(message: impl Into<Message>) -> Self {
        Self::Usage(message.into())
    }

    /// The message, whose parameters [`Message::render`] writes in any syntax.
    pub fn to_message(&self) -> Message {
        match self {
            Self::Usage(message) | Self::Data(message) | Self::Io { message, .. } => message.clone(),
            Self::Cancelled => "the work was cancelled".into(),
        }
    }

    /// The same kind of error, with `context` before its message.
    pub(crate) fn with_context(mut self, context: Message) -> Self {
        if let Self::Usage(message) | Self::Data(message) | Self::Io { message, .. } = &mut self {
            *message = message![context, ": ", message.clone()];
        }
        self
    }

    /// The error that the innermost `cause` of a chain stands for.
    fn from_root_cause(cause: &(dyn std::error::Error + 'static)) -> Self {
        let code = cause.downcast_ref().and_then(std::io::Error::raw_os_error);
        if let Some(error) = cause.downcast_ref::<Self>() {
            error.clone()
        } else if let Some(message) = cause.downcast_ref::<Message>() {
            Self::Data(message.clone())
        } else if let Some(nsf_core::Error::Cancelled) = cause.downcast_ref() {
            Self::Cancelled
        } else if code.is_some() || cause.is::<WriteError>() {
            Self::Io { message: cause.to_string().into(), code }
        } else {
            Self::Data(cause.to_string().into())
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let contexts = error.chain().rev().skip(1).map(|context| context.to_string().into());
        contexts.fold(Self::from_root_cause(error.root_cause()), Self::with_context)
    }
}

/// Returns an [`Error::Usage`] with the formatted message unless the condition holds.
macro_rules! demand {
    ($condition:expr, $($message:tt)+) => {
        anyhow::ensure!($condition, $crate::Error::usage(format!($($message)+)))
    };
}
pub(crate) use demand;
