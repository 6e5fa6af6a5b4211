// SiLU, max pooling and upsampling, and their gradients. One thread writes one number.

struct Arguments {
    operation: u32,
    // Of the result.
    size: u32,
    width: u32,
    channels: u32,
    input_offset: u32,
    result_offset: u32,
    is_accumulating: u32,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
@group(0) @binding(1) var<storage, read> input: array<f32>;
@group(0) @binding(2) var<storage, read> output_gradient: array<f32>;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;

// The indices of the 2 × 2 pixels that match one pixel of an image of half the size, which has `width` columns.
fn locate_block(line: u32, column: u32, channel: u32, width: u32) -> vec4u {
    let first = (4u * line * width + 2u * column) * arguments.channels + channel;
    return first + arguments.channels * vec4u(0u, 1u, 2u * width, 2u * width + 1u);
}

// The first of equal values is the largest.
fn find_largest(indices: vec4u) -> u32 {
    return select_larger(select_larger(indices.x, indices.y), select_larger(indices.z, indices.w));
}

fn select_larger(first: u32, second: u32) -> u32 {
    return select(first, second, read_input(first) < read_input(second));
}

fn read_input(index: u32) -> f32 {
    return input[arguments.input_offset + index];
}

fn compute_value(index: u32) -> f32 {
    let channel = index % arguments.channels;
    let column = index / arguments.channels % arguments.width;
    let line = index / arguments.channels / arguments.width;
    let half_index = (line / 2u * (arguments.width / 2u) + column / 2u) * arguments.channels + channel;
    switch arguments.operation {
        case 0u: { return read_input(index) * sigmoid(vec4f(read_input(index))).x; }
        case 1u: {
            let x = read_input(index);
            let s = sigmoid(vec4f(x)).x;
            return output_gradient[index] * s * (1.0 + x * (1.0 - s));
        }
        case 2u: { return read_input(find_largest(locate_block(line, column, channel, arguments.width))); }
        case 3u: {
            let largest = find_largest(locate_block(line / 2u, column / 2u, channel, arguments.width / 2u));
            return select(0.0, output_gradient[half_index], largest == index);
        }
        case 4u: { return read_input(half_index); }
        default: {
            let block = locate_block(line, column, channel, arguments.width);
            return (output_gradient[block.x] + output_gradient[block.y])
                + (output_gradient[block.z] + output_gradient[block.w]);
        }
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = get_group_index(id) * WORKGROUP_SIZE + thread;
    if index >= arguments.size {
        return;
    }
    var value = compute_value(index);
    if arguments.is_accumulating == 1u {
        value += result[arguments.result_offset + index];
    }
    result[arguments.result_offset + index] = value;
}
