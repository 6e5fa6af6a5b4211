//! Prints `CASE<TAB>milliseconds` for each case: the median over about a second, after a warm-up.

mod case;
mod images;
mod kinds;

use std::io::Write;

use anyhow::{Context, Result};
use clap::Parser;
use nsf_nn::{ExecutionConfig, ExecutionContext, Hardware, InstructionSet};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Times one unit of work of the library, through its public functions.
#[derive(Parser)]
#[command(after_help = kinds::HELP)]
struct Arguments {
    /// Cases such as sample:d=3,h=64,n=100
    #[arg(required = true)]
    cases: Vec<case::Case>,
    /// Use this instruction set (avx512, avx2 or scalar) instead of the widest
    #[arg(long)]
    simd: Option<String>,
    /// cpu or gpu
    #[arg(long, default_value = "cpu")]
    device: Hardware,
}

#[expect(unsafe_code, reason = "candle's own threads spin beside rayon's, and only the environment turns them off")]
fn main() -> Result<()> {
    // SAFETY: the process has no other thread yet.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    let arguments = Arguments::parse();
    let available = InstructionSet::available();
    let chosen = available.iter().find(|set| arguments.simd.as_deref().is_none_or(|name| name == set.name()));
    let set = chosen.with_context(|| {
        format!("this processor has {:?}", available.iter().map(|set| set.name()).collect::<Vec<_>>())
    })?;
    let config = ExecutionConfig { hardware: arguments.device, instruction_set: Some(*set), thread_count: None };
    let context = ExecutionContext::new(config)?;
    for case in &arguments.cases {
        let milliseconds = context.install(|| kinds::time(case)).with_context(|| case.text.clone())?;
        writeln!(std::io::stdout(), "{}\t{milliseconds:.4}", case.text)?;
    }
    Ok(())
}
