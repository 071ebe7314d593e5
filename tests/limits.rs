//! The stated limits on users' files hold at full size.
