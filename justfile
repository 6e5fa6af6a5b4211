# Arguments after a recipe's name go to its program, as in `just reproduce-mocap --methods latent-nsf`.
set positional-arguments

# A recipe that gets `--device gpu` builds with the `gpu` feature.
features := '$(case " $* " in *" --device gpu "* | *" --device=gpu "*) echo --features gpu ;; esac)'

# List the recipes
default:
    @just --list

# Train and score every method on CMU MoCap, and write results/mocap
reproduce-mocap *arguments:
    cargo run --release {{ features }} --bin mocap -- "$@"

# Cross-validate every MoCap method over three subjects, and write results/mocap/cross-validation
cross-validate *arguments:
    cargo run --release {{ features }} --bin mocap -- --cross-validate "$@"

# The paper's ablations and the long run of its flow, into the two experiments' results
ablations *arguments:
    cargo run --release {{ features }} --bin synthetic-sde -- --ablations "$@"
    cargo run --release {{ features }} --bin mocap -- --ablations "$@"

# Train and score every method on the synthetic SDEs, and write results/synthetic-sde
reproduce-synthetic *arguments:
    cargo run --release {{ features }} --bin synthetic-sde -- "$@"

# Train and score every method on Stochastic Moving MNIST, and write results/moving-mnist
reproduce-moving-mnist *arguments:
    cargo run --release {{ features }} --bin moving-mnist -- "$@"

# Train and score every method on USHCN and PhysioNet, and write results/irregular
reproduce-irregular *arguments:
    cargo run --release {{ features }} --bin irregular -- "$@"

# The paper's three experiments
reproduce *arguments:
    cargo run --release {{ features }} --bin synthetic-sde -- "$@"
    cargo run --release {{ features }} --bin mocap -- "$@"
    cargo run --release {{ features }} --bin moving-mnist -- "$@"

# Write the tables and figures again, with no training
tables *arguments:
    cargo run --release {{ features }} --bin synthetic-sde -- --tables "$@"
    cargo run --release {{ features }} --bin mocap -- --tables "$@"
    cargo run --release {{ features }} --bin mocap -- --cross-validate --tables "$@"
    cargo run --release {{ features }} --bin moving-mnist -- --tables "$@"
    cargo run --release {{ features }} --bin irregular -- --tables "$@"

# Every method for a few steps, into out/
smoke *arguments:
    cargo run --release {{ features }} --bin synthetic-sde -- --profile smoke "$@"
    cargo run --release {{ features }} --bin mocap -- --profile smoke "$@"
    cargo run --release {{ features }} --bin moving-mnist -- --profile smoke "$@"
    cargo run --release {{ features }} --bin irregular -- --profile smoke "$@"

# The tests
test *arguments:
    cargo test --workspace --release "$@"

# The GPU backend against the CPU backend. It needs an adapter, which may be a software one
test-gpu *arguments:
    cargo test --workspace --release --test gpu -- --ignored "$@"

# Build the Python package's wheel into target/wheels, and run its tests and type checks
test-python *arguments:
    cargo build --release --bin nsf --bin synthetic-sde
    crates/nsf-python/check "$@"

# Formatting and lints
lint *arguments:
    cargo fmt --check
    cargo clippy --workspace --all-targets "$@" -- -D warnings

# Time the library beside jitted JAX, on the standard cases or on these. --device gpu times both on a GPU
bench *arguments:
    cargo build --release {{ features }} --bin nsf-bench
    scripts/python scripts/bench.py "$@"

# Time the convolutional networks' training steps beside PyTorch, on the standard cases or on these
bench-video *arguments:
    cargo build --release {{ features }} --bin nsf-bench
    scripts/python scripts/benchmarks/against_pytorch.py "$@"

# Time the Python package beside jitted JAX and statsforecast
bench-python:
    scripts/python scripts/benchmarks/python_against_jax.py
    scripts/python scripts/benchmarks/python_against_statsforecast.py --rivals AutoETS AutoTheta

# Send an experiment's jobs to Slurm as an array, with a last job that writes the tables. Flags after -- go to sbatch
submit experiment *arguments:
    cargo build --release {{ features }} --bin "$1"
    scripts/submit "$@"
