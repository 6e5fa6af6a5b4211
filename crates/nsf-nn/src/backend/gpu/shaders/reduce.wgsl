// Each workgroup sums one range of one source, or the squares of its scaled values.

struct Job {
    source: u32,
    start: u32,
    end: u32,
    // Zero for a plain sum.
    square_scale: f32,
}

struct Arguments {
    result_offset: u32,
    jobs: array<Job>,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
@group(0) @binding(1) var<storage, read_write> results: array<f32>;
@group(0) @binding(2) var<storage, read> source0: array<f32>;
@group(0) @binding(3) var<storage, read> source1: array<f32>;
@group(0) @binding(4) var<storage, read> source2: array<f32>;
@group(0) @binding(5) var<storage, read> source3: array<f32>;

var<workgroup> sums: array<f32, WORKGROUP_SIZE>;

fn read_source(source: u32, index: u32) -> f32 {
    switch source {
        case 0u: { return source0[index]; }
        case 1u: { return source1[index]; }
        case 2u: { return source2[index]; }
        default: { return source3[index]; }
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let job = arguments.jobs[id.x];
    var sum = 0.0;
    for (var index = job.start + thread; index < job.end; index += WORKGROUP_SIZE) {
        let value = read_source(job.source, index);
        let scaled = value * job.square_scale;
        sum += select(scaled * scaled, value, job.square_scale == 0.0);
    }
    sums[thread] = sum;
    for (var distance = WORKGROUP_SIZE / 2u; distance > 0u; distance /= 2u) {
        workgroupBarrier();
        if thread < distance {
            sums[thread] += sums[thread + distance];
        }
    }
    if thread == 0u {
        results[arguments.result_offset + id.x] = sums[0];
    }
}
