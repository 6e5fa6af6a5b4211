//! Shows the progress of a run's jobs on standard error.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::Instant;

use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};

/// Progress bars on a terminal, and a line for each finished job anywhere.
pub(super) struct Display {
    bars: MultiProgress,
    started: Instant,
    total: usize,
    done: Mutex<usize>,
}

impl Display {
    pub fn new(total: usize) -> Self {
        Self { bars: MultiProgress::new(), started: Instant::now(), total, done: Mutex::new(0) }
    }

    pub fn say(&self, line: &str) {
        _ = if std::io::stderr().is_terminal() {
            self.bars.println(line)
        } else {
            writeln!(std::io::stderr(), "{line}")
        };
    }

    pub fn start(&self, name: String) -> ProgressBar {
        let style = ProgressStyle::with_template("{msg:40} {bar:30} {pos}/{len} steps, {eta} left")
            .expect("the template is valid");
        self.bars.add(ProgressBar::new(0).with_style(style).with_message(name))
    }

    pub fn finish(&self, bar: &ProgressBar) {
        bar.finish_and_clear();
        let mut done = self.done.lock().expect("no work is done under the lock");
        *done += 1;
        let left = self.started.elapsed().mul_f64(self.total.saturating_sub(*done) as f64 / *done as f64);
        self.say(&format!(
            "[{done}/{}] {} took {}; about {} left",
            self.total,
            bar.message(),
            HumanDuration(bar.elapsed()),
            HumanDuration(left)
        ));
    }
}
