//! Distributes work over rayon's threads, down to tasks of a few microseconds.
//!
//! Waking a thread takes longer than that, and so does waiting for one. So a worker spins for a moment after
//! each job, and the caller starts at once and waits only for the tasks that a worker has taken.

#![expect(unsafe_code, reason = "workers outlive the jobs that they borrow; `JobGuard` withdraws each job")]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use scoped_tls::scoped_thread_local;

/// The fewest operations that are worth passing to another thread.
const MIN_TASK_FLOPS: usize = 200_000;
/// How long a thread spins, for a job or for the end of one.
const SPIN_TIMEOUT: Duration = Duration::from_micros(500);

type Job<'a> = &'a (dyn Fn() + Sync);

/// Where one thread publishes its jobs. Workers hold the lock for reading while they run one.
#[derive(Default)]
struct JobSlot {
    job: RwLock<Option<Job<'static>>>,
    generation: AtomicUsize,
    worker_count: AtomicUsize,
}

thread_local!(static SLOT: Arc<JobSlot> = Arc::default());
// Set while this thread runs a parallel job, whose tasks are not split again.
scoped_thread_local!(static IN_JOB: ());
// Set while this thread is a worker of some slot.
scoped_thread_local!(static IS_WORKER: ());

/// The number of threads for a job of this many operations.
#[inline]
pub fn choose_thread_count(flops: usize) -> usize {
    if flops < 2 * MIN_TASK_FLOPS || IN_JOB.is_set() {
        return 1;
    }
    rayon::current_num_threads().min(flops / MIN_TASK_FLOPS)
}

/// The result of `work` on each item, in order, from at most `thread_count` threads.
pub fn map<T: Send, R: Send>(
    thread_count: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    if thread_count == 1 {
        return items.into_iter().map(work).collect();
    }
    let tasks: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
    let claimed_count = AtomicUsize::new(0);
    let drain_tasks = |get_next_index: &dyn Fn() -> usize| {
        while claimed_count.fetch_add(1, Relaxed) < tasks.len() {
            let (item, result) = &mut *tasks[get_next_index()].lock().unwrap_or_else(PoisonError::into_inner);
            *result = item.take().map(|item| catch_unwind(AssertUnwindSafe(|| work(item))));
        }
    };
    // The caller starts at the front and the workers at the back, so successive jobs find their data in the same cache.
    let front = AtomicUsize::new(0);
    let back = AtomicUsize::new(tasks.len());
    let drain_front = || drain_tasks(&|| front.fetch_add(1, Relaxed));
    let drain_back = || drain_tasks(&|| back.fetch_sub(1, Relaxed) - 1);
    match thread_count.min(tasks.len()) {
        0 | 1 => drain_front(),
        thread_count => SLOT.with(|slot| {
            let _guard = JobGuard::publish(slot, &drain_back, thread_count - 1);
            IN_JOB.set(&(), drain_front);
        }),
    }
    let results = tasks.into_iter().filter_map(|task| task.into_inner().unwrap_or_else(PoisonError::into_inner).1);
    results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
}

/// Keeps a job published until it is dropped.
struct JobGuard<'a>(&'a JobSlot);

impl<'a> JobGuard<'a> {
    fn publish(slot: &'a Arc<JobSlot>, job: Job<'a>, worker_count: usize) -> Self {
        let guard = Self(slot);
        // SAFETY: workers only use the job under the lock, and `drop` clears it under that lock before 'a ends.
        slot.set_job(Some(unsafe { std::mem::transmute::<Job<'a>, Job<'static>>(job) }));
        slot.generation.fetch_add(1, Release);
        for _ in slot.worker_count.load(Relaxed)..worker_count {
            slot.worker_count.fetch_add(1, Relaxed);
            let slot = Arc::clone(slot);
            rayon::spawn(move || slot.run_worker());
        }
        guard
    }
}

impl Drop for JobGuard<'_> {
    fn drop(&mut self) {
        self.0.set_job(None);
    }
}

impl JobSlot {
    fn set_job(&self, job: Option<Job<'static>>) {
        let lock = spin_until(|| self.job.try_write().ok(), std::thread::yield_now);
        *lock.unwrap_or_else(|| self.job.write().unwrap_or_else(PoisonError::into_inner)) = job;
    }

    fn run_worker(self: Arc<Self>) {
        // rayon may give this task to the slot's own thread, or to one that is a worker already.
        if !SLOT.with(|own| Arc::ptr_eq(own, &self)) && !IS_WORKER.is_set() {
            IS_WORKER.set(&(), || self.poll_jobs());
        }
        self.worker_count.fetch_sub(1, Relaxed);
    }

    fn poll_jobs(&self) {
        let yield_now = || {
            rayon::yield_now();
            std::thread::yield_now();
        };
        let mut last = 0;
        while let Some(generation) =
            spin_until(|| Some(self.generation.load(Acquire)).filter(|&now| now != last), yield_now)
        {
            last = generation;
            if let Ok(lock) = self.job.try_read()
                && let Some(job) = *lock
            {
                IN_JOB.set(&(), job);
            }
        }
    }
}

/// Calls `poll` until it returns a value or `SPIN_TIMEOUT` has passed, and `yield_now` every few microseconds.
fn spin_until<T>(poll: impl Fn() -> Option<T>, yield_now: impl Fn()) -> Option<T> {
    let mut deadline = None;
    loop {
        for _ in 0..256 {
            match poll() {
                None => std::hint::spin_loop(),
                value => return value,
            }
        }
        if *deadline.get_or_insert_with(|| Instant::now() + SPIN_TIMEOUT) < Instant::now() {
            return None;
        }
        yield_now();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use rayon::prelude::*;

    use super::*;

    fn on_four_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(work)
    }

    #[test]
    fn results_keep_their_order_while_all_threads_publish_jobs() {
        on_four_threads(|| {
            (0..20_000usize).into_par_iter().for_each(|round| {
                let borrowed: Vec<usize> = (round..round + round % 9).collect();
                let inner =
                    |&item: &usize| map(choose_thread_count(usize::MAX), [item, 1], |x| x).iter().product::<usize>();
                assert_eq!(map(4, &borrowed, inner), borrowed);
            });
        });
    }

    #[test]
    fn a_panic_on_a_worker_reaches_the_caller() {
        let (both, caller) = (Barrier::new(2), std::thread::current().id());
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            map(2, 0..2, |_| {
                both.wait();
                assert_eq!(std::thread::current().id(), caller, "on the worker");
            })
        }));
        assert!(outcome.unwrap_err().downcast_ref::<String>().unwrap().contains("on the worker"));
    }
}
