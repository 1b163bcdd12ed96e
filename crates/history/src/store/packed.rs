//! The compact columns: sets of tests as Roaring bitmaps, and lists of numbers as varints.

use anyhow::{Context, Result};
use integer_encoding::VarInt;
use roaring::RoaringBitmap;

use crate::ledger::Failed;

pub fn pack_set(mut set: RoaringBitmap) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    set.optimize();
    set.serialize_into(&mut bytes)?;
    Ok(bytes)
}

pub fn unpack_set(bytes: &[u8]) -> Result<RoaringBitmap> {
    RoaringBitmap::deserialize_from(bytes).context("the store is damaged")
}

pub fn pack(numbers: impl IntoIterator<Item = i64>) -> Vec<u8> {
    let (mut bytes, mut buffer) = (Vec::new(), [0; 10]);
    for number in numbers {
        let length = number.encode_var(&mut buffer);
        bytes.extend(&buffer[..length]);
    }
    bytes
}

/// Reads records of `N` numbers.
pub fn unpack<const N: usize>(mut bytes: &[u8]) -> impl Iterator<Item = [i64; N]> {
    std::iter::from_fn(move || {
        let mut record = [0; N];
        for number in &mut record {
            let length;
            (*number, length) = i64::decode_var(bytes)?;
            bytes = &bytes[length..];
        }
        Some(record)
    })
}

/// Each test is stored as the step from the one before, which is 1 in the usual order.
pub fn pack_timings(timings: &[(u32, u32)]) -> Vec<u8> {
    let mut previous = 0;
    pack(
        timings.iter().flat_map(|&(test, millis)| {
            [i64::from(test) - std::mem::replace(&mut previous, test.into()), millis.into()]
        }),
    )
}

pub fn unpack_timings(bytes: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    unpack(bytes).scan(0, |test, [step, millis]| {
        *test += step;
        Some((*test as u32, millis as u32))
    })
}

pub fn pack_failed(failed: &[Failed]) -> Vec<u8> {
    pack(failed.iter().flat_map(|it| {
        [it.test, it.failures, it.passes, it.millis, it.passed_at_last.into(), it.signature].map(i64::from)
    }))
}

pub fn unpack_failed(bytes: &[u8]) -> Vec<Failed> {
    let failed = |[test, failures, passes, millis, last, signature]: [u32; 6]| Failed {
        test,
        failures,
        passes,
        millis,
        passed_at_last: last == 1,
        signature,
    };
    unpack(bytes).map(|numbers| failed(numbers.map(|number| number as u32))).collect()
}
