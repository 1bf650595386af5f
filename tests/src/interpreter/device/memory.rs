//! Global memory, LDS and scratch. An access outside of what the launch allocated is a fault.

use std::collections::BTreeMap;

use super::Stop;

/// Where LDS and private memory lie among flat addresses. Each aperture is 4 GiB.
pub const LOCAL_APERTURE: u64 = 0x1_0000 << 32;
pub const PRIVATE_APERTURE: u64 = 0x2_0000 << 32;

/// What unset storage holds. `start` is already a hash.
pub fn garbage(start: u64, index: usize) -> u32 {
    (start.wrapping_mul(2 * index as u64 + 1) >> 32) as u32
}

pub fn garbage_bytes(start: u64, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count.next_multiple_of(4)];
    for (index, dword) in bytes.chunks_exact_mut(4).enumerate() {
        dword.copy_from_slice(&garbage(start, index).to_le_bytes());
    }
    bytes.truncate(count);
    bytes
}

/// The `count` bytes at `offset`, if they are all there.
pub fn span(bytes: &mut [u8], offset: u64, count: usize) -> Option<&mut [u8]> {
    bytes.get_mut(usize::try_from(offset).ok()?..)?.get_mut(..count)
}

#[derive(Default)]
pub struct Global {
    /// By address: the bytes, and whether a kernel may write them.
    allocations: BTreeMap<u64, (Vec<u8>, bool)>,
}

impl Global {
    pub fn place(&mut self, address: u64, bytes: Vec<u8>, is_writable: bool) {
        self.allocations.insert(address, (bytes, is_writable));
    }

    /// Allocations lie far apart, and across a multiple of 4 GiB so that a lost carry shows.
    pub fn allocate(&mut self, bytes: Vec<u8>, is_writable: bool) -> u64 {
        let address =
            ((0x100 + 0x10 * self.allocations.len() as u64) << 32) - ((bytes.len() as u64 / 2) & !0xff);
        self.place(address, bytes, is_writable);
        address
    }

    pub fn take(&mut self, address: u64) -> Vec<u8> {
        self.allocations.remove(&address).unwrap_or_default().0
    }

    pub fn bytes(&mut self, address: u64, count: usize, writes: bool) -> Result<&mut [u8], Stop> {
        let below = self.allocations.range_mut(..=address).next_back();
        below
            .filter(|(_, (_, is_writable))| *is_writable || !writes)
            .and_then(|(start, (bytes, _))| span(bytes, address - start, count))
            .ok_or_else(|| Stop::Fault(format!("the global address {address:#x} is in no buffer")))
    }
}

/// One wave's part of the scratch memory, in which the lanes' dwords alternate.
pub struct Scratch {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Scratch {
    /// The bytes at a lane's private `offset` from `base`. They must lie in one dword.
    pub fn bytes(
        &mut self,
        base: u64,
        offset: i32,
        lane: u32,
        lanes: u32,
        count: usize,
    ) -> Result<&mut [u8], Stop> {
        let swizzled =
            i64::from(offset & !3) * i64::from(lanes) + i64::from(4 * lane) + i64::from(offset & 3);
        let from_start = base.wrapping_add_signed(swizzled).wrapping_sub(self.address);
        let size = self.bytes.len() / lanes as usize;
        span(&mut self.bytes, from_start, count).ok_or_else(|| {
            let offset = from_start as i64 / i64::from(lanes);
            Stop::Fault(format!("the private address {offset} is outside of the descriptor's {size} bytes"))
        })
    }
}
