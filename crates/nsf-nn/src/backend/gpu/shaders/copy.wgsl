// A strided copy that sums over some axes: see `tensor/copy.rs`.

struct Axes {
    sizes: vec4u,
    source_strides: vec4u,
    destination_strides: vec4u,
}

struct Arguments {
    kept: Axes,
    summed: Axes,
    size: u32,
    term_count: u32,
    source_offset: u32,
    destination_offset: u32,
    factor: f32,
    is_accumulating: u32,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
@group(0) @binding(1) var<storage, read> source: array<f32>;
@group(0) @binding(2) var<storage, read_write> destination: array<f32>;

fn unravel_index(index: u32, sizes: vec4u) -> vec4u {
    let third = index / sizes.w;
    let second = third / sizes.z;
    return vec4u(second / sizes.y, second % sizes.y, third % sizes.z, index % sizes.w);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = get_group_index(id) * WORKGROUP_SIZE + thread;
    if index >= arguments.size {
        return;
    }
    let indices = unravel_index(index, arguments.kept.sizes);
    let first = arguments.source_offset + dot(indices, arguments.kept.source_strides);
    var sum = source[first];
    for (var term = 1u; term < arguments.term_count; term++) {
        sum += source[first + dot(unravel_index(term, arguments.summed.sizes), arguments.summed.source_strides)];
    }
    let result = arguments.destination_offset + dot(indices, arguments.kept.destination_strides);
    destination[result] = arguments.factor * sum + select(0.0, destination[result], arguments.is_accumulating == 1u);
}
