echo \n(gdb) print open_accounts\n
print open_accounts
echo \n(gdb) watch open_accounts[1]\n
watch open_accounts[1]
echo \n(gdb) reverse-continue\n
reverse-continue
echo \n(gdb) backtrace\n
backtrace
echo \n(gdb) past when\n
past when
