//! The types of values, each with its layout in memory and its flat form as core values.

use std::fmt;
use std::sync::Arc;

/// More parameters or results than these go through memory.
pub const MAX_FLAT_PARAMS: usize = 16;
pub const MAX_FLAT_RESULTS: usize = 1;

/// The same for the parameters of a function that is lowered as `async`. Its results always do.
pub const MAX_FLAT_ASYNC_PARAMS: usize = 4;

/// A resource type, numbered across a component and all the instances within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ResourceIndex(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    S8,
    U8,
    S16,
    U16,
    S32,
    U32,
    S64,
    U64,
    F32,
    F64,
    Char,
    String,
    /// Its one member is the element.
    List,
    /// A list whose element is a tuple of key and value.
    Map,
    Record,
    /// One without members stands for the payload of a case that has none.
    Tuple,
    Variant,
    Enum,
    Option,
    Result,
    Flags,
    Own(ResourceIndex),
    Borrow(ResourceIndex),
    /// So many of its one member.
    FixedLengthList(u32),
    /// Its one member is the item, or the empty tuple.
    Stream,
    Future,
    ErrorContext,
}

/// A core value in the flat form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flat {
    I32,
    I64,
    F32,
    F64,
}

impl Flat {
    /// What can hold either, where the cases of a variant share a core value.
    fn join(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::I32, Self::F32) | (Self::F32, Self::I32) => Self::I32,
            _ => Self::I64,
        }
    }
}

/// A field, a case, a flag or an element.
#[derive(Debug)]
pub struct Member {
    pub name: Box<str>,
    pub ty: Arc<Ty>,
    pub offset: usize,
    pub flat_offset: usize,
}

#[derive(Debug)]
pub struct Ty {
    pub kind: Kind,
    pub members: Box<[Member]>,
    pub size: usize,
    pub align: usize,
    /// Cut off just past [`MAX_FLAT_PARAMS`], since more are never used.
    pub flat: Box<[Flat]>,
    /// Whether all bytes of its size are a value, and all of them count. Such values are copied in bulk.
    pub is_plain: bool,
    pub has_borrows: bool,
}

impl Ty {
    pub fn new(kind: Kind, members: impl IntoIterator<Item = (Box<str>, Arc<Self>)>) -> Self {
        let members: Box<[_]> =
            members.into_iter().map(|(name, ty)| Member { name, ty, offset: 0, flat_offset: 0 }).collect();
        let has_borrows = matches!(kind, Kind::Borrow(_)) || members.iter().any(|member| member.ty.has_borrows);
        let (size, align, flat, is_plain): (_, _, &[_], _) = match kind {
            Kind::Bool => (1, 1, &[Flat::I32], false),
            Kind::S8 | Kind::U8 => (1, 1, &[Flat::I32], true),
            Kind::S16 | Kind::U16 => (2, 2, &[Flat::I32], true),
            Kind::S32 | Kind::U32 => (4, 4, &[Flat::I32], true),
            Kind::S64 | Kind::U64 => (8, 8, &[Flat::I64], true),
            Kind::F32 => (4, 4, &[Flat::F32], true),
            Kind::F64 => (8, 8, &[Flat::F64], true),
            Kind::Char | Kind::Own(_) | Kind::Borrow(_) => (4, 4, &[Flat::I32], false),
            Kind::Stream | Kind::Future | Kind::ErrorContext => (4, 4, &[Flat::I32], false),
            Kind::FixedLengthList(len) => {
                let element = &members[0].ty;
                let count = element.flat.len().saturating_mul(len as usize).min(MAX_FLAT_PARAMS + 1);
                let flat = element.flat.iter().copied().cycle().take(count).collect();
                let (size, align, is_plain) =
                    (element.size.saturating_mul(len as usize), element.align, element.is_plain);
                return Self { kind, members, size, align, flat, is_plain, has_borrows };
            }
            Kind::String | Kind::List | Kind::Map => (8, 4, &[Flat::I32; 2], false),
            Kind::Flags => {
                let bytes = members.len().div_ceil(8).next_power_of_two();
                (bytes, bytes, &[Flat::I32], false)
            }
            Kind::Record | Kind::Tuple | Kind::Variant | Kind::Enum | Kind::Option | Kind::Result => (0, 1, &[], false),
        };
        let mut ty = Self { kind, members, size, align, flat: flat.into(), is_plain, has_borrows };
        match kind {
            Kind::Record | Kind::Tuple => ty.lay_out_fields(),
            Kind::Variant | Kind::Enum | Kind::Option | Kind::Result => ty.lay_out_cases(),
            _ => {}
        }
        ty
    }

    fn lay_out_fields(&mut self) {
        let mut flat = Vec::new();
        for member in &mut self.members {
            member.offset = self.size.next_multiple_of(member.ty.align);
            member.flat_offset = flat.len();
            self.size = member.offset + member.ty.size;
            self.align = self.align.max(member.ty.align);
            flat.extend(&member.ty.flat);
            flat.truncate(MAX_FLAT_PARAMS + 1);
        }
        self.size = self.size.next_multiple_of(self.align);
        self.flat = flat.into();
        // Padding would carry one instance's stale bytes into another.
        let plain_bytes = self.members.iter().filter(|member| member.ty.is_plain).map(|member| member.ty.size);
        self.is_plain = plain_bytes.sum::<usize>() == self.size;
    }

    fn lay_out_cases(&mut self) {
        self.align = self.members.iter().map(|case| case.ty.align).fold(self.discriminant_bytes(), usize::max);
        let payload_align = self.members.iter().map(|case| case.ty.align).fold(1, usize::max);
        let payload = self.discriminant_bytes().next_multiple_of(payload_align);
        let mut flat = vec![Flat::I32];
        for case in &mut self.members {
            case.offset = payload;
            case.flat_offset = 1;
            self.size = self.size.max(payload + case.ty.size);
            for (index, &value) in (1..).zip(&case.ty.flat) {
                match flat.get_mut(index) {
                    Some(shared) => *shared = shared.join(value),
                    None => flat.push(value),
                }
            }
        }
        flat.truncate(MAX_FLAT_PARAMS + 1);
        self.size = self.size.next_multiple_of(self.align);
        self.flat = flat.into();
    }

    #[inline]
    pub fn discriminant_bytes(&self) -> usize {
        match self.members.len() {
            ..=0x100 => 1,
            0x101..=0x1_0000 => 2,
            _ => 4,
        }
    }

    /// The bits that name a flag.
    #[inline]
    pub fn flag_mask(&self) -> u32 {
        ((1u64 << self.members.len()) - 1) as u32
    }

    #[inline]
    pub fn is_unit(&self) -> bool {
        self.kind == Kind::Tuple && self.members.is_empty()
    }

    #[inline]
    pub fn element(&self) -> &Arc<Self> {
        &self.members[0].ty
    }

    /// Whether the handle of a resource, a stream or the like is all that it is.
    pub fn is_handle(&self) -> bool {
        matches!(self.kind, Kind::Own(_) | Kind::Borrow(_) | Kind::Stream | Kind::Future | Kind::ErrorContext)
    }

    /// Whether two types of one root instance are the same.
    #[inline]
    pub fn equals(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.equals_with(other, &|ours, theirs| ours == theirs)
    }

    /// The same for any two. Validation bounds the size of each, with its repetitions.
    pub fn equals_with(&self, other: &Self, is_same: &dyn Fn(ResourceIndex, ResourceIndex) -> bool) -> bool {
        let members_agree =
            |(ours, theirs): (&Member, &Member)| ours.name == theirs.name && ours.ty.equals_with(&theirs.ty, is_same);
        match (self.kind, other.kind) {
            (Kind::Own(ours), Kind::Own(theirs)) | (Kind::Borrow(ours), Kind::Borrow(theirs)) => is_same(ours, theirs),
            (ours, theirs) => {
                ours == theirs
                    && self.members.len() == other.members.len()
                    && self.members.iter().zip(&other.members).all(members_agree)
            }
        }
    }

    /// Shows the members of compound types down to some depth, as far as a message has room for them.
    fn display(&self, depth: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close, members) = match self.kind {
            Kind::Own(_) => return f.write_str("own<resource>"),
            Kind::Borrow(_) => return f.write_str("borrow<resource>"),
            Kind::Tuple if self.is_unit() => return f.write_str("_"),
            Kind::ErrorContext => return f.write_str("error-context"),
            Kind::FixedLengthList(len) => {
                f.write_str("list<")?;
                display_members(&self.members, false, depth, f)?;
                return write!(f, ", {len}>");
            }
            Kind::List | Kind::Tuple | Kind::Result | Kind::Stream | Kind::Future => ("<", ">", &self.members[..]),
            Kind::Option => ("<", ">", &self.members[1..]),
            Kind::Map => ("<", ">", &self.element().members[..]),
            Kind::Record | Kind::Variant | Kind::Enum | Kind::Flags => (" { ", " }", &self.members[..]),
            _ => ("", "", &[][..]),
        };
        write!(f, "{}{open}", format!("{:?}", self.kind).to_lowercase())?;
        display_members(members, open != "<", depth, f)?;
        f.write_str(close)
    }
}

fn display_members(members: &[Member], has_names: bool, depth: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    const MOST_MEMBERS: usize = 8;
    for (index, member) in members.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { ", " })?;
        if depth == 0 || index == MOST_MEMBERS {
            return f.write_str("...");
        }
        match (has_names, member.ty.is_unit()) {
            (true, true) => f.write_str(&member.name)?,
            (true, false) => write!(f, "{}: ", member.name).and_then(|()| member.ty.display(depth - 1, f))?,
            (false, _) => member.ty.display(depth - 1, f)?,
        }
    }
    Ok(())
}

const DISPLAYED_DEPTH: usize = 3;

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.display(DISPLAYED_DEPTH, f)
    }
}

/// The type of a function. Its parameters and its results are each a tuple.
#[derive(Debug)]
pub struct FuncTy {
    pub params: Ty,
    pub results: Ty,
    pub is_async: bool,
}

impl FuncTy {
    /// The core parameters and results of a function that is lifted to this type.
    pub fn lifted(&self) -> (&[Flat], &[Flat]) {
        (flat_or_pointer(&self.params, MAX_FLAT_PARAMS), flat_or_pointer(&self.results, MAX_FLAT_RESULTS))
    }

    /// The same for one that is lowered from it, whose caller says where results go that are not flat.
    pub fn lowered(&self) -> (Vec<Flat>, &[Flat]) {
        let (params, results) = self.lifted();
        if self.has_flat_results() { (params.into(), results) } else { ([params, &[Flat::I32]].concat(), &[]) }
    }

    /// The same, where it may be lowered as `async`, and then gives the state of its subtask.
    pub fn lowered_as(&self, is_async: bool) -> (Vec<Flat>, &[Flat]) {
        if !is_async {
            return self.lowered();
        }
        let pointer: &[_] = if self.results.members.is_empty() { &[] } else { &[Flat::I32] };
        ([flat_or_pointer(&self.params, MAX_FLAT_ASYNC_PARAMS), pointer].concat(), &[Flat::I32])
    }

    #[inline]
    pub fn has_flat_results(&self) -> bool {
        self.results.flat.len() <= MAX_FLAT_RESULTS
    }

    /// Where the core arguments of a lowered function say that its results go, unless they are flat.
    #[inline]
    pub fn result_pointer(&self, arguments: &[u64], is_async: bool) -> Option<u32> {
        let (params, results) = if is_async { (MAX_FLAT_ASYNC_PARAMS, 0) } else { (MAX_FLAT_PARAMS, MAX_FLAT_RESULTS) };
        (self.results.flat.len() > results).then(|| arguments[flat_or_pointer(&self.params, params).len()] as u32)
    }
}

#[inline]
fn flat_or_pointer(ty: &Ty, most: usize) -> &[Flat] {
    if ty.flat.len() <= most { &ty.flat } else { &[Flat::I32] }
}

impl fmt::Display for FuncTy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_async { "async func(" } else { "func(" })?;
        display_members(&self.params.members, true, DISPLAYED_DEPTH + 1, f)?;
        f.write_str(")")?;
        self.results.members.iter().try_for_each(|result| write!(f, " -> {}", result.ty))
    }
}
