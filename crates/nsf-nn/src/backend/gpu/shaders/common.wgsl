// Indices of a dispatch, and elementary functions.
//
// WGSL allows `log`, `sin` and `cos` large absolute errors, so these are series after a range reduction.

const WORKGROUP_SIZE = 256u;
const MAX_GRID_SIZE = 32768u;
const PI = 3.14159265358979;

// The index of a workgroup. A grid of several rows has more workgroups than were asked for.
fn get_group_index(id: vec3u) -> u32 {
    return id.y * MAX_GRID_SIZE + id.x;
}

fn is_finite(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7f800000u) != 0x7f800000u;
}

// A compiler may assume that no number is a NaN, but cannot remove a test of the bits.
fn is_nan(x: vec4f) -> vec4<bool> {
    return (bitcast<vec4u>(x) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
}

// As on the CPU, a NaN in `a` goes through it.
fn maximum(a: vec4f, b: vec4f) -> vec4f {
    return select(a, b, (a < b) & !is_nan(a));
}

// As on the CPU, it stays within 2^±60, and a NaN goes through it.
fn bounded_exp(x: vec4f) -> vec4f {
    let limit = vec4f(41.588831);
    return exp(select(clamp(x, -limit, limit), x, is_nan(x)));
}

fn sigmoid(x: vec4f) -> vec4f {
    return 1.0 / (1.0 + bounded_exp(-x));
}

fn hyperbolic_tangent(x: vec4f) -> vec4f {
    let e = bounded_exp(2.0 * x);
    return (e - 1.0) / (e + 1.0);
}

// 2 artanh s = log((1 + s) / (1 − s)), for |s| ≤ 1/3.
fn double_artanh(s: vec4f) -> vec4f {
    let t = s * s;
    return s * (2.0 + t * (2.0 / 3.0 + t * (2.0 / 5.0 + t * (2.0 / 7.0 + t * (2.0 / 9.0 + t * (2.0 / 11.0 + t / 6.0))))));
}

fn softplus(x: vec4f) -> vec4f {
    let u = bounded_exp(-abs(x));
    return select(x, vec4f(), x < vec4f()) + double_artanh(u / (u + 2.0));
}

fn logarithm(x: vec4f) -> vec4f {
    // x = 2ⁿ·m with m in [√½, √2).
    let bits = bitcast<vec4i>(x);
    let n = (bits - 0x3f3504f3) >> vec4u(23u);
    let m = bitcast<vec4f>(bits - (n << vec4u(23u)));
    let is_normal = (bits >= vec4i(0x00800000)) & (bits < vec4i(0x7f800000));
    return select(log(x), vec4f(n) * 0.69314718 + double_artanh((m - 1.0) / (m + 1.0)), is_normal);
}

// sin(x + π·half_turns)
fn shifted_sine(x: vec4f, half_turns: f32) -> vec4f {
    let n = round(x * (1.0 / PI) + half_turns);
    let turns = n - half_turns;
    let r = fma(turns, vec4f(-1.5099580e-7), fma(turns, vec4f(-9.6750259e-4), fma(turns, vec4f(-3.140625), x)));
    let t = r * r;
    let series = 1.0 / 120.0 + t * (-1.0 / 5040.0 + t * (1.0 / 362880.0 - t * (1.0 / 39916800.0)));
    let value = r + r * t * (-1.0 / 6.0 + t * series);
    return select(value, -value, (vec4i(n) & vec4i(1)) == vec4i(1));
}

fn sine(x: vec4f) -> vec4f {
    return shifted_sine(x, 0.0);
}

fn cosine(x: vec4f) -> vec4f {
    return shifted_sine(x, 0.5);
}
