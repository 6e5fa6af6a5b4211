// Group normalisation or its gradient. One workgroup has one group of channels of one image.
//
//   x̂ = (x − mean) / sd      y = scale · x̂ + shift
//   g = scale · dy           dx = (g − mean(g) − x̂ · mean(g · x̂)) / sd

struct Arguments {
    is_backward: u32,
    image_count: u32,
    pixel_count: u32,
    channels: u32,
    group_count: u32,
    input_offset: u32,
    scale_offset: u32,
    shift_offset: u32,
    result_offset: u32,
    is_accumulating: u32,
    variance_offset: f32,
}

@group(0) @binding(0) var<storage, read> arguments: Arguments;
@group(0) @binding(1) var<storage, read> input: array<f32>;
@group(0) @binding(2) var<storage, read> weights: array<f32>;
@group(0) @binding(3) var<storage, read> output_gradient: array<f32>;
@group(0) @binding(4) var<storage, read_write> result: array<f32>;
// The mean and 1 / sd of each image and group, which the forward pass writes.
@group(0) @binding(5) var<storage, read_write> moments: array<vec2f>;
// The gradients of the scale and the shift, for each image and channel.
@group(0) @binding(6) var<storage, read_write> channel_sums: array<vec2f>;

var<workgroup> sums: array<vec2f, WORKGROUP_SIZE>;

fn sum_over_threads(thread: u32, value: vec2f) -> vec2f {
    workgroupBarrier();
    sums[thread] = value;
    for (var distance = WORKGROUP_SIZE / 2u; distance > 0u; distance /= 2u) {
        workgroupBarrier();
        if thread < distance {
            sums[thread] += sums[thread + distance];
        }
    }
    workgroupBarrier();
    return sums[0];
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = get_group_index(id);
    let image = group / arguments.group_count;
    if image >= arguments.image_count {
        return;
    }
    let channels = arguments.channels;
    let group_width = channels / arguments.group_count;
    let first_channel = group % arguments.group_count * group_width;
    let first = image * arguments.pixel_count * channels + first_channel;
    let size = arguments.pixel_count * group_width;
    let is_backward = arguments.is_backward == 1u;

    var moment = moments[group];
    var gradient_means = vec2f();
    if is_backward {
        // Each thread stays on one channel of a block of channels.
        let block_width = min(group_width, WORKGROUP_SIZE);
        let pixel_stride = WORKGROUP_SIZE / block_width;
        for (var block = 0u; block < group_width; block += block_width) {
            let channel = block + thread % block_width;
            var sum = vec2f();
            if channel < group_width && thread < pixel_stride * block_width {
                for (var pixel = thread / block_width; pixel < arguments.pixel_count; pixel += pixel_stride) {
                    let index = first + pixel * channels + channel;
                    let standardised = (input[arguments.input_offset + index] - moment.x) * moment.y;
                    sum += output_gradient[index] * vec2f(standardised, 1.0);
                }
            }
            workgroupBarrier();
            sums[thread] = sum;
            workgroupBarrier();
            if thread < block_width && channel < group_width {
                for (var other = 1u; other < pixel_stride; other++) {
                    sum += sums[thread + other * block_width];
                }
                channel_sums[image * channels + first_channel + channel] = sum;
                gradient_means += sum * weights[arguments.scale_offset + first_channel + channel];
            }
        }
        gradient_means = sum_over_threads(thread, gradient_means) / f32(size);
    } else {
        moment = vec2f();
        // The first pass finds the mean, and the second the variance around it.
        for (var pass_index = 0u; pass_index < 2u; pass_index++) {
            var sum = vec2f();
            for (var item = thread; item < size; item += WORKGROUP_SIZE) {
                let index = first + item / group_width * channels + item % group_width;
                let deviation = input[arguments.input_offset + index] - moment.x;
                sum += vec2f(deviation, deviation * deviation);
            }
            let means = sum_over_threads(thread, sum) / f32(size);
            moment = vec2f(moment.x + means.x, inverseSqrt(means.y + arguments.variance_offset));
        }
        if thread == 0u {
            moments[group] = moment;
        }
    }

    for (var item = thread; item < size; item += WORKGROUP_SIZE) {
        let channel = first_channel + item % group_width;
        let index = first + item / group_width * channels + item % group_width;
        let standardised = (input[arguments.input_offset + index] - moment.x) * moment.y;
        let scale = weights[arguments.scale_offset + channel];
        var value = scale * standardised + weights[arguments.shift_offset + channel];
        if is_backward {
            value = (scale * output_gradient[index] - gradient_means.y - standardised * gradient_means.x) * moment.y;
        }
        if arguments.is_accumulating == 1u {
            value += result[arguments.result_offset + index];
        }
        result[arguments.result_offset + index] = value;
    }
}
