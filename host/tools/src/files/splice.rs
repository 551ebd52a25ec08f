//! A file's new content, which shares with the old all that lies before the first change and after the last.

use std::ops::Range;

use acpkit_core::Digest;
use bytes::Bytes;

#[derive(Default)]
pub(super) struct Spliced {
    /// The start of the old content.
    pub head: Bytes,
    pub middle: Vec<u8>,
    /// The end of the old content.
    pub tail: Bytes,
}

impl Spliced {
    /// `old`, with `middle` in place of `span`.
    pub(super) fn new(old: &Bytes, span: Range<usize>, middle: Vec<u8>) -> Self {
        Self { head: old.slice(..span.start), middle, tail: old.slice(span.end..) }
    }

    /// Content that keeps nothing of the old.
    pub(super) fn whole(content: impl Into<Vec<u8>>) -> Self {
        Self { middle: content.into(), ..Self::default() }
    }

    pub(super) fn pieces(&self) -> [&[u8]; 3] {
        [&self.head, &self.middle, &self.tail]
    }

    pub(super) fn len(&self) -> usize {
        self.head.len() + self.middle.len() + self.tail.len()
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of_pieces(self.pieces())
    }

    /// A copy of a part.
    pub(super) fn copy(&self, part: Range<usize>) -> Vec<u8> {
        let (mut copy, mut offset) = (Vec::with_capacity(part.len()), 0);
        for piece in self.pieces() {
            let within = |place: usize| place.saturating_sub(offset).min(piece.len());
            copy.extend_from_slice(&piece[within(part.start)..within(part.end)]);
            offset += piece.len();
        }
        copy
    }
}
