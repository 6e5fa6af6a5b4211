//! How a caller follows long work, and stops it.

use nsf_base::CancellationToken;

use crate::Error;

/// Where a fit stands.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The candidate in training. Several may be at once.
    pub candidate: &'a str,
    /// Its steps so far. In a linear fit to each series, a step is one series.
    pub step: usize,
    /// The most that it will take.
    pub steps: usize,
}

/// A receiver of progress, and a token that cancels the work. The default reports nothing and is never cancelled.
#[derive(Clone)]
pub struct Monitor<'a> {
    /// It is called after each step of a fit, from any thread.
    pub progress: &'a (dyn Fn(Progress) + Sync),
    /// Once it is cancelled, the work ends with [`Error::Cancelled`].
    pub cancellation: CancellationToken,
}

impl Default for Monitor<'_> {
    fn default() -> Self {
        Self { progress: &|_| {}, cancellation: CancellationToken::default() }
    }
}

impl Monitor<'_> {
    pub(crate) fn check_cancellation(&self) -> Result<(), Error> {
        if self.cancellation.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
