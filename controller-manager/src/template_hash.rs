//! The short hash that names and labels one version of a pod template.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::json;

/// 32-bit FNV-1a, its decimal digits spelt without vowels so that it never forms a word.
pub fn of(template: &PodTemplateSpec, collisions: i32) -> String {
    let text = json!([template, collisions]).to_string();
    let sum = text.bytes().fold(0x811c_9dc5_u32, |sum, byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    sum.to_string().bytes().map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')])).collect()
}
