// Package erasure plants markers in every tier and state, erases them, and then
// searches each file of the data folder and a dump of Redis. Controls show that the
// same search finds what an ordinary delete leaves. The tests of encryption search in the same way.
package erasure
