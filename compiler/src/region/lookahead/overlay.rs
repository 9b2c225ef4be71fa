//! A private copy of a guest's first memory, made a page at a time as it is touched.

use super::Guest;
use rustc_hash::FxHashMap;

const PAGE_BYTES: usize = 1024;

/// A power of two.
const RECENT_PAGES: usize = 1024;

pub(super) struct Overlay<'a> {
    guest: &'a dyn Guest,
    pub bytes: u64,
    copies: Vec<u8>,
    /// Where each page's copy starts.
    starts: FxHashMap<usize, usize>,
    /// Some pages with their starts, which spares most accesses the map.
    recent: Box<[(usize, usize); RECENT_PAGES]>,
}

impl<'a> Overlay<'a> {
    pub fn new(guest: &'a dyn Guest) -> Self {
        let recent = Box::new([(usize::MAX, 0); RECENT_PAGES]);
        Self { guest, bytes: guest.memory_bytes(), copies: Vec::new(), starts: FxHashMap::default(), recent }
    }

    pub fn copied_bytes(&self) -> usize {
        self.copies.len()
    }

    /// The address must be in bounds.
    #[inline(always)]
    fn locate(&mut self, address: usize) -> usize {
        let page = address / PAGE_BYTES;
        let (known, start) = self.recent[page % RECENT_PAGES];
        (if known == page { start } else { self.fetch(page) }) + address % PAGE_BYTES
    }

    #[cold]
    fn fetch(&mut self, page: usize) -> usize {
        let start = *self.starts.entry(page).or_insert_with(|| {
            let start = self.copies.len();
            self.copies.resize(start + PAGE_BYTES, 0);
            self.guest.read_memory(page * PAGE_BYTES, &mut self.copies[start..]);
            start
        });
        self.recent[page % RECENT_PAGES] = (page, start);
        start
    }

    #[cold]
    fn read_across(&mut self, address: usize, bytes: u8) -> u64 {
        (address..address + usize::from(bytes)).rev().fold(0, |bits, address| {
            let at = self.locate(address);
            bits << 8 | u64::from(self.copies[at])
        })
    }

    #[cold]
    fn write_across(&mut self, address: usize, bytes: u8, bits: u64) {
        for (address, byte) in (address..address + usize::from(bytes)).zip(bits.to_le_bytes()) {
            let at = self.locate(address);
            self.copies[at] = byte;
        }
    }

    /// Up to eight bytes, zero-extended. Nothing if they are out of bounds.
    #[inline(always)]
    pub fn read(&mut self, address: u64, bytes: u8) -> Option<u64> {
        let address = (address + u64::from(bytes) <= self.bytes).then_some(address as usize)?;
        if address % PAGE_BYTES + 8 > PAGE_BYTES {
            return Some(self.read_across(address, bytes));
        }
        let at = self.locate(address);
        Some(u64::from_le_bytes(*self.copies[at..].first_chunk()?) & u64::MAX >> (64 - 8 * bytes))
    }

    #[inline(always)]
    pub fn write(&mut self, address: u64, bytes: u8, bits: u64) -> Option<()> {
        let address = (address + u64::from(bytes) <= self.bytes).then_some(address as usize)?;
        if address % PAGE_BYTES + usize::from(bytes) > PAGE_BYTES {
            self.write_across(address, bytes, bits);
            return Some(());
        }
        let at = self.locate(address);
        let place = &mut self.copies[at..];
        match bytes {
            1 => place[0] = bits as u8,
            2 => *place.first_chunk_mut()? = (bits as u16).to_le_bytes(),
            4 => *place.first_chunk_mut()? = (bits as u32).to_le_bytes(),
            _ => *place.first_chunk_mut()? = bits.to_le_bytes(),
        }
        Some(())
    }
}
