# Regular expressions and hashes: the commonest word endings in the input.
my %count;
while (<STDIN>) {
    $count{$1}++ while /([a-z]{3})\b/g;
}
my @common = sort { $count{$b} <=> $count{$a} or $a cmp $b } keys %count;
print "$_ $count{$_}\n" for @common[0 .. 9];
