<?xml version="1.0"?>
<model format="1" name="customer_creditline" task="regression" rows="3960">
  <options>
    <option name="target" value="Customer.CreditLine"/>
    <option name="trees" value="1"/>
    <option name="loss" value="squared"/>
    <option name="search" value="sample"/>
    <option name="sample" value="50000"/>
    <option name="depth" value="4"/>
    <option name="conditions" value="true"/>
    <option name="seed" value="1"/>
  </options>
  <tables>
    <table id="t1" schema="public" name="Customer">
      <column id="c1" name="CreditLine" kind="decimal"/>
      <column id="c2" name="CustomerId" kind="integer"/>
      <column id="c3" name="Income" kind="integer"/>
      <column id="c11" name="Segment" kind="text"/>
    </table>
    <table id="t2" schema="public" name="Order">
      <column id="c4" name="CustomerId" kind="integer"/>
      <column id="c7" name="OrderId" kind="integer"/>
      <column id="c10" name="Status" kind="text"/>
    </table>
    <table id="t3" schema="public" name="Detail">
      <column id="c5" name="CustomerId" kind="integer"/>
      <column id="c6" name="OrderId" kind="integer"/>
      <column id="c8" name="Price" kind="decimal"/>
      <column id="c9" name="Quantity" kind="integer"/>
    </table>
  </tables>
  <links>
    <link id="l1" child="c4" parent="c2" unique="false"/>
    <link id="l2" child="c5 c6" parent="c4 c7" unique="false"/>
  </links>
  <scope target="c1" key="c2"/>
  <features>
    <feature id="f1" reads="Income">
      <value reading="number">
        <ref column="c3"/>
      </value>
      <profile importance="0.2870986236110167" edges="46049 57849 66449 73699 80299 86999 93749 102599 113999" shares="0 0.10101010101010101 0.10303030303030303 0.09797979797979799 0.09924242424242424 0.10202020202020202 0.09898989898989899 0.09898989898989899 0.10227272727272728 0.09873737373737373 0.09772727272727273"/>
    </feature>
    <feature id="f2" reads="sum(Detail.Price * Detail.Quantity) via Order">
      <aggregate reduction="sum">
        <graph path="down:l1 down:l2"/>
        <value reading="product">
          <ref path="down:l1 down:l2" column="c8"/>
          <ref path="down:l1 down:l2" column="c9"/>
        </value>
      </aggregate>
      <profile importance="0.25468087783282506" edges="3 370 830 1250 1690 2110 2540 3070 3800" shares="0 0.12121212121212122 0.07904040404040404 0.10101010101010101 0.1 0.1 0.10252525252525252 0.09747474747474748 0.1 0.10202020202020202 0.09671717171717172"/>
    </feature>
    <feature id="f3" reads="count(Order) where Order.Status = 'late'">
      <aggregate reduction="count">
        <graph path="down:l1">
          <condition comparison="eq" text="late">
            <value reading="category">
              <ref path="down:l1" column="c10"/>
            </value>
          </condition>
        </graph>
      </aggregate>
      <profile importance="0.27330039157881114" edges="0 1" shares="0 0.6575757575757576 0.2611111111111111 0.08131313131313131"/>
    </feature>
    <feature id="f4" reads="Segment">
      <value reading="category">
        <ref column="c11"/>
      </value>
      <profile importance="0.18492010697734715" shares="0 0.39494949494949494 0.3878787878787879 0.21717171717171718 0">
        <category value="business"/>
        <category value="family"/>
        <category value="single"/>
      </profile>
    </feature>
  </features>
  <inputs>
    <input id="i1" feature="f1" form="value" low="21300" high="139400" if-null="79900" mean="80023.05555555556"/>
    <input id="i2" feature="f2" form="value" low="0" high="7666.060000000002" if-null="1679.4099999999999" mean="1819.3641616161608"/>
    <input id="i3" feature="f3" form="value" low="0" high="1" if-null="0" mean="0.43888888888887706"/>
  </inputs>
  <bounds low="1651.67" high="11616.68"/>
  <trees boosted="false">
    <tree>
      <regression node="1" rows="3960" input="i1" slopes="0.039913977676014026">
        <sql>select "CustomerId" from (select t0."CustomerId"
from "public"."Customer" t0) f
where true</sql>
      </regression>
      <regression node="2" parent="1" rows="3960" input="i2" slopes="0.2983193241180471">
        <sql>select "CustomerId" from (select t0."CustomerId"
from "public"."Customer" t0) f
where true</sql>
      </regression>
      <split node="3" parent="2" rows="3960" feature="f4" null-passes="false">
        <category value="business"/>
        <sql>select "CustomerId" from (select t0."CustomerId"
from "public"."Customer" t0) f
where true</sql>
      </split>
      <regression node="4" parent="3" side="yes" rows="1564" input="i2" slopes="0.6008990972040632">
        <sql>select "CustomerId" from (select t0."CustomerId",
  (t0."Segment"::text collate "C") as _f4
from "public"."Customer" t0) f
where (_f4 in ('business'))</sql>
      </regression>
      <split node="5" parent="4" rows="1564" feature="f3" threshold="0" null-passes="true">
        <sql>select "CustomerId" from (select t0."CustomerId",
  (t0."Segment"::text collate "C") as _f4
from "public"."Customer" t0) f
where (_f4 in ('business'))</sql>
      </split>
      <leaf node="6" parent="5" side="yes" rows="1042" values="2009.7460284137765">
        <range input="i1" low="21300" high="139400"/>
        <range input="i2" low="0" high="7666.060000000002"/>
        <sql>select "CustomerId" from (select t0."CustomerId",
  coalesce(s0.p0, 0) as _f3,
  (t0."Segment"::text collate "C") as _f4
from "public"."Customer" t0
left join (select t0."CustomerId" as k0, (count(*) filter (where (t0."Status"::text collate "C") = 'late'))::float8 as p0
  from "public"."Order" t0
  where true
  group by 1
  ) s0 on s0.k0 = t0."CustomerId") f
where (_f4 in ('business')) and (_f3 &lt;= '0.0'::float8 or _f3 is null)</sql>
      </leaf>
      <leaf node="7" parent="5" side="no" rows="522" values="507.75810806958907">
        <range input="i1" low="21300" high="139400"/>
        <range input="i2" low="0" high="7666.060000000002"/>
        <sql>select "CustomerId" from (select t0."CustomerId",
  coalesce(s0.p0, 0) as _f3,
  (t0."Segment"::text collate "C") as _f4
from "public"."Customer" t0
left join (select t0."CustomerId" as k0, (count(*) filter (where (t0."Status"::text collate "C") = 'late'))::float8 as p0
  from "public"."Order" t0
  where true
  group by 1
  ) s0 on s0.k0 = t0."CustomerId") f
where (_f4 in ('business')) and (_f3 &lt;= '0.0'::float8 or _f3 is null) is not true</sql>
      </leaf>
      <split node="8" parent="3" side="no" rows="2396" feature="f3" threshold="1" null-passes="true">
        <sql>select "CustomerId" from (select t0."CustomerId",
  (t0."Segment"::text collate "C") as _f4
from "public"."Customer" t0) f
where (_f4 in ('business')) is not true</sql>
      </split>
      <regression node="9" parent="8" side="yes" rows="2212" input="i3" slopes="-1504.3742124490332">
        <sql>select "CustomerId" from (select t0."CustomerId",
  coalesce(s0.p0, 0) as _f3,
  (t0."Segment"::text collate "C") as _f4
from "public"."Customer" t0
left join (select t0."CustomerId" as k0, (count(*) filter (where (t0."Status"::text collate "C") = 'late'))::float8 as p0
  from "public"."Order" t0
  where true
  group by 1
  ) s0 on s0.k0 = t0."CustomerId") f
where (_f4 in ('business')) is not true and (_f3 &lt;= '1.0'::float8 or _f3 is null)</sql>
      </regression>
      <leaf node="10" parent="9" rows="2212" values="2013.736144975103">
        <range input="i1" low="21300" high="139400"/>
        <range input="i2" low="0" high="7666.060000000002"/>
        <range input="i3" low="0" high="1"/>
        <sql>select "CustomerId" from (select t0."CustomerId",
  coalesce(s0.p0, 0) as _f3,
  (t0."Segment"::text collate "C") as _f4
from "public"."Customer" t0
left join (select t0."CustomerId" as k0, (count(*) filter (where (t0."Status"::text collate "C") = 'late'))::float8 as p0
  from "public"."Order" t0
  where true
  group by 1
  ) s0 on s0.k0 = t0."CustomerId") f
where (_f4 in ('business')) is not true and (_f3 &lt;= '1.0'::float8 or _f3 is null)</sql>
      </leaf>
      <leaf node="11" parent="8" side="no" rows="184" values="513.8909414898808">
        <range input="i1" low="21300" high="139400"/>
        <range input="i2" low="0" high="7666.060000000002"/>
        <sql>select "CustomerId" from (select t0."CustomerId",
  coalesce(s0.p0, 0) as _f3,
  (t0."Segment"::text collate "C") as _f4
from "public"."Customer" t0
left join (select t0."CustomerId" as k0, (count(*) filter (where (t0."Status"::text collate "C") = 'late'))::float8 as p0
  from "public"."Order" t0
  where true
  group by 1
  ) s0 on s0.k0 = t0."CustomerId") f
where (_f4 in ('business')) is not true and (_f3 &lt;= '1.0'::float8 or _f3 is null) is not true</sql>
      </leaf>
    </tree>
  </trees>
  <interval>
    <leaf node="1" rows="3960" values="-246.33170771318532 250.53662762164421"/>
  </interval>
  <validation method="5-fold cross-validation" rows="3960">
    <score name="rmse" value="148.4925956698508"/>
    <score name="mae" value="120.87766563273432"/>
    <score name="r2" value="0.9897292176645082"/>
    <baseline name="rmse" value="1465.8504238987405"/>
    <baseline name="mae" value="1155.6613622977914"/>
    <baseline name="r2" value="-0.0008597901768685468"/>
    <calibration rows="276" predicted="3101.5981315431754" actual="3092.0449275362316" deviation="435.32974371466395"/>
    <calibration rows="124" predicted="3740.033188441568" actual="3727.915806451613" deviation="156.7183013022449"/>
    <calibration rows="265" predicted="4083.5627421725103" actual="4092.265773584905" deviation="188.89207657869824"/>
    <calibration rows="144" predicted="4354.772765669703" actual="4357.323888888889" deviation="137.33388091573468"/>
    <calibration rows="232" predicted="4575.819943937273" actual="4584.952543103448" deviation="161.45686467288482"/>
    <calibration rows="193" predicted="4807.10677626216" actual="4828.456476683938" deviation="164.8265720693272"/>
    <calibration rows="168" predicted="4991.977755696901" actual="4970.349166666667" deviation="138.0782498277541"/>
    <calibration rows="208" predicted="5153.909811237937" actual="5154.629134615385" deviation="162.50657485876695"/>
    <calibration rows="178" predicted="5322.2115423193445" actual="5323.227247191011" deviation="158.62645989714542"/>
    <calibration rows="194" predicted="5490.857714616091" actual="5489.013402061855" deviation="151.22133381843986"/>
    <calibration rows="224" predicted="5671.68889689375" actual="5680.190669642857" deviation="158.815819816872"/>
    <calibration rows="198" predicted="5862.430070036401" actual="5859.737272727272" deviation="162.99166622321073"/>
    <calibration rows="194" predicted="6058.527329125172" actual="6066.011082474227" deviation="169.07206005152207"/>
    <calibration rows="177" predicted="6247.671222209315" actual="6233.128305084746" deviation="151.42579472422014"/>
    <calibration rows="210" predicted="6456.60624889692" actual="6445.573809523809" deviation="165.20028124259053"/>
    <calibration rows="214" predicted="6732.284927275977" actual="6748.259953271027" deviation="165.5016800420076"/>
    <calibration rows="251" predicted="7076.018114812511" actual="7059.800557768924" deviation="182.48247958602627"/>
    <calibration rows="115" predicted="7416.304029127405" actual="7397.4257391304345" deviation="156.77608244307777"/>
    <calibration rows="261" predicted="7935.358510460319" actual="7951.259501915709" deviation="330.4176065997262"/>
    <calibration rows="134" predicted="9366.238912196433" actual="9360.49776119403" deviation="717.8422605827627"/>
  </validation>
</model>
