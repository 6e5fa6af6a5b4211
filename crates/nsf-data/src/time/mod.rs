//! Times as numbers or dates, time zones, and lengths of time.

mod calendar;
mod date_format;
mod epoch;
mod format;
mod patterns;
mod span;
mod zone;

pub(crate) use calendar::parse_month_name;
pub use date_format::DateFormat;
pub(crate) use date_format::ParsedTime;
pub(crate) use epoch::Epoch;
pub use format::{TimeFormat, rounded};
pub use patterns::DateOrder;
pub use span::{DAY, Span, YEAR};
pub use zone::Zone;
pub(crate) use zone::convert_to_seconds;
