// One Adam update, which is skipped unless the loss and the gradient are finite: see `train/device_optimizer.rs`.

struct Arguments {
    weight_count: u32,
    thread_count: u32,
    // The offsets in the log of the previous entry and of this one, of its auxiliary norm, its losses and its end.
    previous_entry: u32,
    entry: u32,
    auxiliary_norm_start: u32,
    loss_start: u32,
    entry_end: u32,
    // Bit g is set if group g is updated.
    group_mask: u32,
    is_host_loss_finite: u32,
    rate: f32,
    // In the unit of the logged norms.
    clip: f32,
    decay_factor: f32,
    average_fraction: f32,
    beta_1: f32,
    beta_2: f32,
    log_beta_1: f32,
    log_beta_2: f32,
    epsilon: f32,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
// An entry is the update count of each group and whether the update was applied, then partial sums.
@group(0) @binding(1) var<storage, read_write> entries: array<u32>;
// The group of each weight, or 2 for a buffer.
@group(0) @binding(2) var<storage, read> groups: array<u32>;
@group(0) @binding(3) var<storage, read_write> weights: array<f32>;
@group(0) @binding(4) var<storage, read_write> gradient: array<f32>;
@group(0) @binding(5) var<storage, read_write> first_moments: array<f32>;
@group(0) @binding(6) var<storage, read_write> second_moments: array<f32>;
@group(0) @binding(7) var<storage, read_write> averages: array<f32>;

fn sum_entries(start: u32, end: u32) -> f32 {
    var sum = 0.0;
    for (var index = start; index < end; index++) {
        sum += bitcast<f32>(entries[index]);
    }
    return sum;
}

// 1 − eˣ, without cancellation near 0.
fn one_minus_exp(x: vec2f) -> vec2f {
    let series = -x * (1.0 + x * (1.0 / 2.0 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x / 120.0))));
    return select(1.0 - exp(x), series, x > vec2f(-0.125));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let squared_norms = vec2f(
        sum_entries(arguments.entry + 3u, arguments.auxiliary_norm_start),
        sum_entries(arguments.auxiliary_norm_start, arguments.loss_start),
    );
    let is_applied = arguments.is_host_loss_finite == 1u
        && is_finite(squared_norms.x + squared_norms.y)
        && is_finite(sum_entries(arguments.loss_start, arguments.entry_end));
    let mask = select(0u, arguments.group_mask, is_applied);
    let previous_counts = vec2u(entries[arguments.previous_entry], entries[arguments.previous_entry + 1u]);
    let counts = previous_counts + vec2u(mask & 1u, mask >> 1u);
    if id.x == 0u {
        entries[arguments.entry] = counts.x;
        entries[arguments.entry + 1u] = counts.y;
        entries[arguments.entry + 2u] = u32(is_applied);
    }
    let norms = sqrt(squared_norms);
    let scales = select(vec2f(1.0), arguments.clip / norms, norms > vec2f(arguments.clip));
    let rates = arguments.rate / one_minus_exp(vec2f(counts) * arguments.log_beta_1);
    let second_corrections = 1.0 / one_minus_exp(vec2f(counts) * arguments.log_beta_2);
    for (var index = id.x; index < arguments.weight_count; index += arguments.thread_count) {
        let group = groups[index];
        var weight = weights[index];
        if ((mask >> group) & 1u) == 1u {
            let g = gradient[index] * scales[group];
            let m = arguments.beta_1 * first_moments[index] + (1.0 - arguments.beta_1) * g;
            let v = arguments.beta_2 * second_moments[index] + (1.0 - arguments.beta_2) * g * g;
            first_moments[index] = m;
            second_moments[index] = v;
            let change = rates[group] * m / (sqrt(v * second_corrections[group]) + arguments.epsilon);
            weight = arguments.decay_factor * weight - change;
            weights[index] = weight;
        }
        gradient[index] = 0.0;
        if arguments.average_fraction > 0.0 {
            averages[index] += arguments.average_fraction * (weight - averages[index]);
        }
    }
}
