// destination[a, i, b] (+)= Σ source[a, j, b] over the indices j that are listed for i.

struct Arguments {
    size: u32,
    inner_count: u32,
    source_offset: u32,
    source_count: u32,
    destination_offset: u32,
    destination_count: u32,
    is_accumulating: u32,
    // The bounds of each list in this array, then the lists.
    words: array<u32>,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
@group(0) @binding(1) var<storage, read> source: array<f32>;
@group(0) @binding(2) var<storage, read_write> destination: array<f32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = get_group_index(id) * WORKGROUP_SIZE + thread;
    if index >= arguments.size {
        return;
    }
    let row = index / arguments.inner_count;
    let list = row % arguments.destination_count;
    let first_row = row / arguments.destination_count * arguments.source_count;
    let first = arguments.source_offset + index % arguments.inner_count;
    let result = arguments.destination_offset + index;
    var sum = select(0.0, destination[result], arguments.is_accumulating == 1u);
    for (var position = arguments.words[list]; position < arguments.words[list + 1u]; position++) {
        sum += source[first + (first_row + arguments.words[position]) * arguments.inner_count];
    }
    destination[result] = sum;
}
